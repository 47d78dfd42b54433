package sdk

import (
	"reflect"
	"slices"
	"testing"
	"time"

	sk "github.com/shardkeel/shardkeel"
	"github.com/shardkeel/shardkeel/internal/process/config"
)

func TestConfigCoversEverySetting(t *testing.T) {
	var got, want []string
	for f := range reflect.TypeFor[sk.Config]().Fields() {
		if name := f.Tag.Get("env"); name != "" {
			got = append(got, config.Prefix+name)
			if twin, _ := reflect.TypeFor[config.Worker]().FieldByName(f.Name); twin.Tag.Get("env") != name {
				t.Errorf("config.Worker has no field %s for %s", f.Name, name)
			}
		}
	}
	for _, s := range config.Settings(config.Worker{}) {
		want = append(want, s.Name)
	}
	slices.Sort(got)
	slices.Sort(want)
	if !slices.Equal(got, want) {
		t.Errorf("Config has %v,\nwant %v", got, want)
	}
}

func TestCodeWinsOverTheEnvironment(t *testing.T) {
	t.Setenv("SHARDKEEL_NODE_NAME", "from-env")
	t.Setenv("SHARDKEEL_SHARDS", "7")
	t.Setenv("SHARDKEEL_LOG_LEVEL", "debug")
	got, err := sk.NewApp(
		sk.Config{NodeName: "first", LogLevel: "info", MaxStateBytes: 4096},
		sk.Config{NodeName: "second", Roles: []string{"a", "b"}},
	).Config()
	if err != nil || got.NodeName != "second" || got.Shards != 7 || got.LogLevel != "info" ||
		got.MaxStateBytes != 4096 || len(got.Roles) != 2 || got.LeaseTTL != 5*time.Second {
		t.Fatalf("got %+v, %v", got, err)
	}
	again, err := sk.NewApp(got).Config()
	if err != nil || !reflect.DeepEqual(again, got) {
		t.Errorf("as an option, the settings in force gave %+v, %v", again, err)
	}
}
