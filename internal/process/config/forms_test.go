package config

import "testing"

func TestAWordHasOneToSoManyCharactersOfItsClass(t *testing.T) {
	fits := wordOf(`[a-z]`, 3)
	for word, want := range map[string]bool{"": false, "a": true, "abc": true, "abcd": false, "a1": false, "é": false, "a\n": false} {
		if fits(word) != want {
			t.Errorf("%q fits: %v, want %v", word, !want, want)
		}
	}
}
