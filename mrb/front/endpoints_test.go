package front

import (
	"net/http"
	"slices"
	"testing"
)

func TestEveryEndpointHasARightAndEveryChangeACategory(t *testing.T) {
	for _, e := range slices.Concat(insideEndpoints().list, outsideEndpoints().list) {
		if e.right == 0 || e.method != http.MethodGet && e.category == "" {
			t.Errorf("%s %s has the right %d and the category %q", e.method, e.path, e.right, e.category)
		}
	}
}
