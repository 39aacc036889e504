package engine

import (
	"context"
	"os"

	"github.com/mrb-broker/mrb/api"
	"github.com/mrb-broker/mrb/client"
)

// Dial connects an engine to the broker at $MRB_BROKER as a requester, to publish, consume
// and send requests. A spawned engine gives its token, and one started by hand $MRB_PASSWORD.
// Dial once, share the client among the handlers, and close it after Serve.
func Dial(ctx context.Context) (*client.Client, error) {
	var opts client.Options
	if password := os.Getenv(api.EnvPassword); password != "" && os.Getenv(api.EnvToken) == "" {
		opts = client.Options{User: api.UserSupervisor, Password: password}
	}
	return client.Dial(ctx, "", opts)
}
