package config

import (
	"net/url"
	"regexp"
	"time"
)

// CLI holds the settings of the commands that talk to a gateway.
type CLI struct {
	URL      string        `env:"URL" envDefault:"http://127.0.0.1:8080" form:"gateway"`
	AdminURL string        `env:"ADMIN_URL" envDefault:"http://127.0.0.1:8081" form:"gateway"`
	Token    string        `env:"TOKEN" form:"token" secret:"true" unset:"none"`
	CAFile   string        `env:"CA_FILE" form:"path" unset:"the system's CAs"`
	Timeout  time.Duration `env:"REQUEST_TIMEOUT" envDefault:"30s" min:"1ms" max:"1h"`
}

// LoadCLI returns the command line's settings, or an error that names every bad one.
func LoadCLI(e Env) (CLI, error) {
	return load(e, func(*CLI) error { return nil })
}

var bearerToken = regexp.MustCompile(`^[ -~]+$`)

func cleanGatewayURL(s string) (string, bool) {
	u, err := url.Parse(s)
	return s, err == nil && (u.Scheme == "http" || u.Scheme == "https") &&
		u.Hostname() != "" && u.User == nil && u.RawQuery == "" && u.Fragment == ""
}
