// Package check renders the Helm chart with Helm's own engine, and holds the
// result against Kubernetes's types and the programs' settings. It is a module
// of its own so that users depend on neither Helm nor Kubernetes.
//
// It uses Helm 3, because Helm 4's engine also compiles a client for every API group.
package check

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"strings"
	"testing"

	"helm.sh/helm/v3/pkg/chart/loader"
	"helm.sh/helm/v3/pkg/chartutil"
	"helm.sh/helm/v3/pkg/engine"
	apps "k8s.io/api/apps/v1"
	core "k8s.io/api/core/v1"
	policy "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/runtime/serializer/json"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/kubernetes/scheme"
)

// strict refuses an unknown or doubled field, and one in the wrong letter case, as the API server does.
var strict = json.NewSerializerWithOptions(json.DefaultMetaFactory, scheme.Scheme, scheme.Scheme, json.SerializerOptions{Yaml: true, Strict: true})

// release is what the chart renders, by name.
type release struct {
	deployments map[string]*apps.Deployment
	budgets     map[string]*policy.PodDisruptionBudget
	services    map[string]*core.Service
	secrets     map[string]*core.Secret
	// shown is the text of all but the Secrets.
	shown string
}

// render is helm template NAME, with each of files as the content of a --values.
func render(name string, files ...string) (*release, error) {
	chart, err := loader.Load("../helm/shardkeel")
	if err != nil {
		return nil, err
	}
	values := map[string]any{}
	for _, file := range files {
		more, err := chartutil.ReadValues([]byte(file))
		if err != nil {
			return nil, err
		}
		values = chartutil.MergeTables(more, values)
	}
	top, err := chartutil.ToRenderValues(chart, values, chartutil.ReleaseOptions{Name: name, Namespace: "1", IsInstall: true}, nil)
	if err != nil {
		return nil, err
	}
	texts, err := engine.Render(chart, top)
	if err != nil {
		return nil, err
	}
	r := &release{
		deployments: map[string]*apps.Deployment{}, budgets: map[string]*policy.PodDisruptionBudget{},
		services: map[string]*core.Service{}, secrets: map[string]*core.Secret{},
	}
	for file, text := range texts {
		if path.Base(file) == "NOTES.txt" {
			r.shown += text
		} else if err := r.addAll(text); err != nil {
			return nil, fmt.Errorf("%s: %w", file, err)
		}
	}
	return r, nil
}

func (r *release) addAll(text string) error {
	documents := yaml.NewYAMLReader(bufio.NewReader(strings.NewReader(strings.TrimSpace(text))))
	for {
		document, err := documents.Read()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if err := r.add(document); err != nil {
			return err
		}
	}
}

func (r *release) add(document []byte) error {
	object, _, err := strict.Decode(document, nil, nil)
	if err != nil {
		return err
	}
	switch o := object.(type) {
	case *core.Secret:
		return put(r.secrets, o)
	case *apps.Deployment:
		err = put(r.deployments, o)
	case *policy.PodDisruptionBudget:
		err = put(r.budgets, o)
	case *core.Service:
		err = put(r.services, o)
	default:
		err = fmt.Errorf("nothing checks a %T", o)
	}
	r.shown += string(document)
	return err
}

func put[T interface{ GetName() string }](objects map[string]T, o T) error {
	if _, taken := objects[o.GetName()]; taken {
		return fmt.Errorf("two of %T are named %s", o, o.GetName())
	}
	objects[o.GetName()] = o
	return nil
}

// install renders the release named shardkeel.
func install(t *testing.T, files ...string) *release {
	t.Helper()
	r, err := render("shardkeel", files...)
	must(t, err)
	return r
}

func read(t *testing.T, name string) string {
	t.Helper()
	content, err := os.ReadFile(name)
	must(t, err)
	return string(content)
}

func least(t *testing.T) string { return read(t, "testdata/least.yaml") }
func most(t *testing.T) string  { return read(t, "testdata/most.yaml") }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
