package dev

import (
	"fmt"
	"net"
	"reflect"
	"slices"
	"strings"

	"github.com/shardkeel/shardkeel/internal/process/config"
)

// defaults replace those of a gateway and a worker.
var defaults = map[string]string{"LOG_LEVEL": "warn", "NODE_NAME": "dev"}

// advertiseAddr is the one setting that is ignored: three workers cannot share it.
const advertiseAddr = "ADVERTISE_ADDR"

type settings struct {
	gateway config.Gateway
	// worker is what the workers have in common.
	worker config.Worker
	// usersRedis says that the user named a Redis, so that none is started.
	usersRedis bool
}

// loadSettings finds every bad setting before anything is started.
func loadSettings(env config.Env) (s settings, err error) {
	isSet := func(name string) bool { return strings.TrimSpace(env[config.Prefix+name]) != "" }
	s.usersRedis = isSet("REDIS_URL") || isSet("REDIS_URL_FILE")
	for name, value := range defaults {
		if !isSet(name) {
			env = env.With(name, value)
		}
	}
	// The two share settings, so joining their errors would repeat some.
	s.gateway, err = config.LoadGateway(env)
	if err != nil {
		return s, err
	}
	s.worker, err = config.LoadWorker(env.With("ADMIN_ADDR", "").With(advertiseAddr, ""))
	if err != nil {
		return s, err
	}
	if _, err := config.LoadRemote(env); err != nil {
		return s, err
	}
	host, _, err := net.SplitHostPort(s.worker.LinkAddr)
	s.worker.LinkAddr = net.JoinHostPort(host, "0")
	return s, err
}

// Help describes the settings, with the defaults that they have here.
func Help() string {
	var fields []reflect.StructField
	for _, f := range slices.Concat(
		reflect.VisibleFields(reflect.TypeFor[config.Gateway]()),
		reflect.VisibleFields(reflect.TypeFor[config.StockWorker]()),
	) {
		name := f.Tag.Get("env")
		listed := slices.ContainsFunc(fields, func(other reflect.StructField) bool { return other.Name == f.Name })
		if name == "" || name == advertiseAddr || listed {
			continue
		}
		def := defaults[name]
		if name == "REDIS_URL" {
			def = "a store that dev starts"
		}
		if def != "" {
			// Of two keys in a tag, the first counts.
			f.Tag = reflect.StructTag(fmt.Sprintf("envDefault:%q %s", def, f.Tag))
		}
		fields = append(fields, f)
	}
	return config.Help(reflect.New(reflect.StructOf(fields)).Interface())
}
