package link

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
)

const passHeader = "shardkeel-pass"

// pass proves to one member that its caller holds the cluster's secret. The
// secret itself never travels, so whoever has taken over a dead member's
// address learns nothing that a living one accepts. Beyond loopback it travels
// only inside mutual TLS, and is worth nothing without the key for that.
func pass(secret, uid string) string {
	mac := hmac.New(sha256.New, []byte(secret))
	mac.Write([]byte(uid))
	return hex.EncodeToString(mac.Sum(nil))
}

func passes(offered, secret, uid string) bool {
	return secret != "" && hmac.Equal([]byte(offered), []byte(pass(secret, uid)))
}
