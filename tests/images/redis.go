package images

import (
	"os/exec"
	"strings"
)

// redisImage stands in for the official image: it runs as the user redis in
// /data, takes "redis-server …" as its command, and has redis-cli. It has no
// shell, and declares no volume that a test could leave behind.
func redisImage(entry string) (string, error) {
	a := assembly{
		name:   "redis",
		copies: map[string]string{"/usr/local/bin/redisentry": entry},
		texts: map[string]string{
			"/etc/passwd": "redis:x:999:999::/data:\n",
			"/etc/group":  "redis:x:999:\n",
		},
		dirs: map[string]int{"/data": 999},
		settings: []string{
			"ENV PATH=/usr/local/bin", "USER redis", "WORKDIR /data", "EXPOSE 6379",
			`ENTRYPOINT ["redisentry"]`, `CMD ["redis-server"]`,
		},
	}
	for _, name := range []string{"redis-server", "redis-cli"} {
		path, err := exec.LookPath(name)
		if err != nil {
			return "", err
		}
		a.copies["/usr/local/bin/"+name] = path
		libraries, err := output(nil, "ldd", path)
		if err != nil {
			return "", err
		}
		for word := range strings.FieldsSeq(libraries) {
			if strings.HasPrefix(word, "/") {
				a.copies[word] = word
			}
		}
	}
	return a.image()
}
