package redistest

import (
	"fmt"
	"strings"
)

// Holding names the keys that have a text anywhere in them.
func (s *Server) Holding(text string) (keys []string) {
	for _, key := range s.MustDo("KEYS", "*").([]any) {
		read := map[any][]any{
			"hash": {"HGETALL", key}, "zset": {"ZRANGE", key, 0, -1}, "stream": {"XRANGE", key, "-", "+"}, "string": {"GET", key},
			"none": {"PING"}, // it has gone meanwhile
		}[s.MustDo("TYPE", key)]
		if strings.Contains(fmt.Sprint(key, s.MustDo(read...)), text) {
			keys = append(keys, fmt.Sprint(key))
		}
	}
	return keys
}
