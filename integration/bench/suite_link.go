package main

import "context"

const linkTarget = 3 // times NATS

func linkSuite(ctx context.Context, b *bench) {
	b.section("The link", "`mrb bench call` to two native engines, against a NATS queue group of two responder processes. Bodies have 128 bytes.")
	defer b.rateTable()()
	b.compareLoads(ctx, match{overLink("Link to native engines", "", "call"), natsRequestReply(), linkTarget})
}

// overLink runs "mrb bench" with args against two native engines.
func overLink(name, config string, args ...string) *side {
	return &side{name: name, run: func(s *scope, w work, _ settings) (result, error) {
		b, err := startNative(s, config)
		if err != nil {
			return result{}, err
		}
		return b.bench(w, append([]string{args[0], "--target", application}, args[1:]...)...)
	}}
}
