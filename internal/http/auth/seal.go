package auth

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
)

// seal encrypts the part of a ticket that the readers of a proxy's log must not see.
func seal(secret, head, text string) string {
	return inURL.EncodeToString(sealer(secret, head).Seal(nil, nil, []byte(text), nil))
}

func unseal(secret, head, sealed string) (text string, ok bool) {
	box, err := inURL.DecodeString(sealed)
	if err != nil {
		return "", false
	}
	plain, err := sealer(secret, head).Open(nil, nil, box, nil)
	return string(plain), err == nil
}

// sealer derives its key from the ticket's head, which holds the subject and the
// expiry. So no key comes near the 2^32 uses that random nonces allow.
func sealer(secret, head string) cipher.AEAD {
	mac := hmac.New(sha256.New, []byte(secret))
	mac.Write(fmt.Appendf(nil, "sealing key %q", head))
	block, _ := aes.NewCipher(mac.Sum(nil))        // it fails only for a key of another length
	aead, _ := cipher.NewGCMWithRandomNonce(block) // it fails only for another cipher than AES
	return aead
}
