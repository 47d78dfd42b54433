package compose

import (
	"errors"
	"io"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"go.yaml.in/yaml/v4"

	"github.com/shardkeel/shardkeel/internal/process/config"
)

type object struct {
	APIVersion string `yaml:"apiVersion"`
	Kind       string
	Metadata   struct{ Name string }
	Spec       struct {
		Selector map[string]any
		Template struct {
			Metadata struct{ Labels map[string]any }
			Spec     pod
		}
	}
}

type pod struct {
	ServiceLinks *bool `yaml:"enableServiceLinks"`
	GraceSeconds int   `yaml:"terminationGracePeriodSeconds"`
	Containers   []container
}

type container struct {
	Env []struct {
		Name, Value string
		From        struct {
			Secret struct{ Key string } `yaml:"secretKeyRef"`
			Field  struct {
				Path string `yaml:"fieldPath"`
			} `yaml:"fieldRef"`
		} `yaml:"valueFrom"`
	}
	Ports []struct {
		Name   string
		Number string `yaml:"containerPort"`
	}
	Liveness  probe `yaml:"livenessProbe"`
	Readiness probe `yaml:"readinessProbe"`
	Lifecycle struct {
		PreStop struct{ Sleep struct{ Seconds int } } `yaml:"preStop"`
	}
}

type probe struct {
	Get struct{ Path, Port string } `yaml:"httpGet"`
}

// supplied stands for what a cluster would fill in, by a Secret's key or a field's path.
var supplied = map[string]string{
	"api-keys":       "me:0123456789abcdef0123456789abcdef:write+admin",
	"redis-password": "fedcba9876543210",
	"status.podIP":   "192.0.2.7",
}

func TestManifestsSelectTheirPods(t *testing.T) {
	objects := manifests(t)
	for _, o := range objects {
		selector := o.Spec.Selector
		if labels, ok := selector["matchLabels"].(map[string]any); ok {
			selector = labels
		}
		if len(selector) == 0 || !slices.ContainsFunc(objects, func(owner object) bool {
			return owner.Metadata.Name == o.Metadata.Name && maps.Equal(owner.Spec.Template.Metadata.Labels, selector)
		}) {
			t.Errorf("%s %s selects %v, which is not its pods", o.Kind, o.Metadata.Name, selector)
		}
	}
}

func TestGatewayManifest(t *testing.T) {
	p := deployment(t, "shardkeel-gateway")
	cfg, err := config.LoadGateway(p.env(t))
	if err != nil {
		t.Fatal(err)
	}
	if len(cfg.APIKeys) == 0 || cfg.Auth != "" {
		t.Error("the gateway does not insist on keys")
	}
	p.check(t, cfg.DrainTimeout, map[string]string{"http": cfg.HTTPAddr, "admin": cfg.AdminAddr})
}

func TestWorkerManifest(t *testing.T) {
	p := deployment(t, "shardkeel-worker")
	cfg, err := config.LoadWorker(p.env(t))
	if err != nil {
		t.Fatal(err)
	}
	if want := supplied["status.podIP"] + cfg.LinkAddr; cfg.AdvertiseAddr != want {
		t.Errorf("the worker advertises %q, want %q", cfg.AdvertiseAddr, want)
	}
	p.check(t, cfg.DrainTimeout, map[string]string{"link": cfg.LinkAddr, "admin": cfg.AdminAddr})
}

// env is the container's environment, in which every setting must be a known one.
func (p pod) env(t *testing.T) config.Env {
	t.Helper()
	env := config.Env{}
	for _, v := range p.Containers[0].Env {
		value := v.Value + supplied[v.From.Secret.Key] + supplied[v.From.Field.Path]
		for earlier, its := range env {
			value = strings.ReplaceAll(value, "$("+earlier+")", its)
		}
		if value == "" || strings.Contains(value, "$(") {
			t.Errorf("%s comes to %q", v.Name, value)
		}
		env[v.Name] = value
	}
	var warnings strings.Builder
	if env.WarnUnknown(slog.New(slog.NewTextHandler(&warnings, nil))); warnings.Len() > 0 {
		t.Error(&warnings)
	}
	return env
}

// check holds the pod against its program's drain timeout and listeners.
func (p pod) check(t *testing.T, drain time.Duration, listeners map[string]string) {
	t.Helper()
	c := p.Containers[0]
	if left := time.Duration(p.GraceSeconds-c.Lifecycle.PreStop.Sleep.Seconds) * time.Second; left <= drain {
		t.Errorf("the grace period leaves %s for a drain of %s", left, drain)
	}
	if p.ServiceLinks == nil || *p.ServiceLinks {
		t.Error("enableServiceLinks is not false")
	}
	ports := map[string]string{}
	for _, port := range c.Ports {
		ports[port.Name] = ":" + port.Number
	}
	if !maps.Equal(ports, listeners) {
		t.Errorf("the ports are %v, and the program listens on %v", ports, listeners)
	}
	for path, got := range map[string]probe{"/healthz": c.Liveness, "/readyz": c.Readiness} {
		if got.Get.Path != path || got.Get.Port != "admin" {
			t.Errorf("a probe asks %+v, want %s on admin", got.Get, path)
		}
	}
}

func deployment(t *testing.T, name string) pod {
	t.Helper()
	for _, o := range manifests(t) {
		if o.Kind == "Deployment" && o.Metadata.Name == name && len(o.Spec.Template.Spec.Containers) == 1 {
			return o.Spec.Template.Spec
		}
	}
	t.Fatalf("there is no Deployment %s with one container", name)
	return pod{}
}

func manifests(t *testing.T) []object {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(composeDir, "kubernetes", "*.yaml"))
	if err != nil || len(paths) == 0 {
		t.Fatalf("found no manifests (%v)", err)
	}
	var objects []object
	for _, path := range paths {
		content, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		for decoder := yaml.NewDecoder(strings.NewReader(string(content))); ; {
			var o object
			if err := decoder.Decode(&o); errors.Is(err, io.EOF) {
				break
			} else if err != nil {
				t.Fatalf("%s: %v", path, err)
			}
			if o.APIVersion == "" || o.Kind == "" || o.Metadata.Name == "" {
				t.Errorf("%s has an object without a version, kind or name", path)
			}
			objects = append(objects, o)
		}
	}
	return objects
}
