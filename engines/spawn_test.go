package engines

import (
	"slices"
	"testing"
)

func TestSecretVariablesAreNotInherited(t *testing.T) {
	for _, name := range []string{"TEST_PLAIN", "TEST_SECRET", "TEST_PASSED"} {
		t.Setenv(name, "x")
	}
	env := environment([]string{"TEST_PASSED=x"}, []string{"TEST_SECRET", "TEST_PASSED"})
	for variable, want := range map[string]bool{"TEST_PLAIN=x": true, "TEST_SECRET=x": false, "TEST_PASSED=x": true} {
		if slices.Contains(env, variable) != want {
			t.Errorf("%s: want present = %v", variable, want)
		}
	}
}
