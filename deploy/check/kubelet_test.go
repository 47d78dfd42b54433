package check

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	core "k8s.io/api/core/v1"

	"github.com/shardkeel/shardkeel/internal/process/config"
)

// podIP has colons, which a program could take for the start of a port.
const podIP = "2001:db8::7"

// mine is the Secret that the user has made.
var mine = map[string]string{
	"redis-url":    "redis://:password@redis:6379",
	"api-keys":     "me:0123456789abcdef0123456789abcdef:write+admin",
	"postgres-url": "postgres://me:password@postgres/shop",
	"ca.crt":       "the link's CA",
	"tls.crt":      "the link's certificate",
	"tls.key":      "the link's key",
}

var reference = regexp.MustCompile(`\$\$|\$\([^)]*\)`)

// expand does to a variable or an argument what the kubelet does.
func expand(text string, env config.Env) string {
	return reference.ReplaceAllStringFunc(text, func(ref string) string {
		if ref == "$$" {
			return "$"
		} else if value, ok := env[ref[2:len(ref)-1]]; ok {
			return value
		}
		return ref
	})
}

func (r *release) pod(t *testing.T, name string) core.PodTemplateSpec {
	t.Helper()
	d := r.deployments[name]
	if d == nil || len(d.Spec.Template.Spec.Containers) != 1 {
		t.Fatalf("there is no Deployment %s with one container", name)
	}
	return d.Spec.Template
}

// env is the environment that the kubelet gives a Deployment's container. Its
// files are in a folder of the test, and the variables that name them lead there.
func (r *release) env(t *testing.T, name string) config.Env {
	t.Helper()
	pod := r.pod(t, name).Spec
	files := r.mount(t, pod)
	env := config.Env{}
	for _, v := range pod.Containers[0].Env {
		if _, twice := env[v.Name]; twice {
			t.Errorf("%s has %s twice", name, v.Name)
		}
		switch from := v.ValueFrom; {
		case from == nil && files[v.Value] != "":
			env[v.Name] = files[v.Value]
		case from == nil:
			env[v.Name] = expand(v.Value, env)
		case from.SecretKeyRef != nil:
			env[v.Name] = r.secret(t, from.SecretKeyRef.Name, from.SecretKeyRef.Key)
		case from.FieldRef != nil && from.FieldRef.FieldPath == "status.podIP":
			env[v.Name] = podIP
		default:
			t.Fatalf("%s of %s comes from %v", v.Name, name, from)
		}
	}
	return env
}

// mount writes the pod's secret files, and returns where each is by its path in the container.
func (r *release) mount(t *testing.T, pod core.PodSpec) map[string]string {
	t.Helper()
	volumes := map[string]core.Volume{}
	for _, v := range pod.Volumes {
		volumes[v.Name] = v
	}
	files := map[string]string{}
	for _, m := range pod.Containers[0].VolumeMounts {
		volume, ok := volumes[m.Name]
		if !ok || m.SubPath != "" {
			t.Fatalf("the mount %s has no volume, or has a subPath and so gets no updates", m.Name)
		} else if volume.Projected == nil {
			continue
		}
		dir := t.TempDir()
		for _, source := range volume.Projected.Sources {
			for _, item := range source.Secret.Items {
				file := filepath.Join(dir, item.Path)
				must(t, os.WriteFile(file, []byte(r.secret(t, source.Secret.Name, item.Key)), 0o600))
				files[strings.TrimSuffix(m.MountPath, "/")+"/"+item.Path] = file
			}
		}
	}
	return files
}

func (r *release) secret(t *testing.T, name, key string) string {
	t.Helper()
	if s := r.secrets[name]; s != nil && s.Data[key] != nil {
		return string(s.Data[key])
	} else if name != "mine" || mine[key] == "" {
		t.Fatalf("no Secret %s has the key %s", name, key)
	}
	return mine[key]
}
