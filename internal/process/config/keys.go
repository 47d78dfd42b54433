package config

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Key is an API key. It holds only a digest of the secret, so printing the
// settings does not show the secret, and all comparisons are of one length.
type Key struct {
	Name   string
	Digest [sha256.Size]byte
	Grants Grants
	// Short marks a secret that is fit only for a gateway on loopback.
	Short bool
}

// Keys is the value of API_KEYS.
type Keys []Key

// HasName reports whether some key has that name.
func (ks Keys) HasName(name string) bool {
	return slices.ContainsFunc(ks, func(k Key) bool { return k.Name == name })
}

var (
	keyName = wordOf(`[A-Za-z0-9._@-]`, 64)
	// Only these characters pass through an HTTP header unchanged.
	keySecret = wordOf(`[!-~]`, 512)
)

// UnmarshalText reads keys that are separated by commas or line ends. Its
// errors quote nothing, because in a malformed key any part may be the secret.
func (ks *Keys) UnmarshalText(text []byte) error {
	var keys Keys
	for entry := range strings.FieldsFuncSeq(string(text), func(r rune) bool { return r == ',' || r == '\n' }) {
		entry = strings.TrimSpace(entry)
		if entry == "" {
			continue
		}
		key, err := parseKey(entry)
		if err != nil {
			return fmt.Errorf("key %d %w", len(keys)+1, err)
		}
		if i := slices.IndexFunc(keys, func(k Key) bool { return k.Digest == key.Digest }); i >= 0 {
			return fmt.Errorf("keys %d and %d have the same secret", i+1, len(keys)+1)
		}
		keys = append(keys, key)
	}
	// A template whose variables were empty must not turn authentication off.
	if len(keys) == 0 {
		return errors.New("it holds no key")
	}
	*ks = keys
	return nil
}

// parseKey's errors complete the sentence "key 2 …".
func parseKey(entry string) (Key, error) {
	parts := strings.Split(entry, ":")
	if len(parts) != 3 {
		return Key{}, errors.New("does not have three parts between colons (in an id or a prefix, write a colon as %3A)")
	}
	name, secret := strings.TrimSpace(parts[0]), strings.TrimSpace(parts[1])
	switch {
	case !keyName(name):
		return Key{}, errors.New("needs a name of 1 to 64 letters, digits and the signs . _ - @")
	case !keySecret(secret):
		return Key{}, errors.New("needs a secret of 1 to 512 printable ASCII characters with no space")
	}
	key := Key{Name: name, Digest: sha256.Sum256([]byte(secret)), Short: len(secret) < minSecretBytes}
	for scope := range strings.SplitSeq(parts[2], "+") {
		scope = strings.TrimSpace(scope)
		// Only the keyword is case-insensitive: an id is compared byte for byte.
		word, _, _ := strings.Cut(scope, "@")
		grant, err := ParseGrant(strings.ToLower(word) + scope[len(word):])
		if err != nil {
			return Key{}, err
		}
		key.Grants = append(key.Grants, grant)
	}
	return key, nil
}

// ReadAPIKeys returns the keys that APIKeysFile holds now, checked as at the start.
func (g Gateway) ReadAPIKeys() (Keys, error) {
	all := fields(g)
	f := all[slices.IndexFunc(all, func(f field) bool { return f.name == Prefix+"API_KEYS" })]
	text, err := f.read(Env{f.name + fileSuffix: g.APIKeysFile})
	if err != nil {
		return nil, err
	}
	var keys Keys
	err = keys.UnmarshalText([]byte(text))
	return keys, err
}

func keysFault(s string) error { return new(Keys).UnmarshalText([]byte(s)) }

func cleanKeys(s string) (string, bool) { return s, keysFault(s) == nil }

// authFault keeps a key that was put in the wrong variable out of the error.
func authFault(s string) error {
	if strings.Contains(s, ":") {
		return errors.New("keys belong in " + Prefix + "API_KEYS")
	}
	return nil
}
