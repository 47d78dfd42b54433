package check

import (
	"fmt"
	"log/slog"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	core "k8s.io/api/core/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/shardkeel/shardkeel/internal/process/config"
)

// afterDrain is what a program needs once it has drained: 1.5 s for its last export of telemetry, and its exit.
const afterDrain = 5 * time.Second

func TestEveryPodFitsItsProgram(t *testing.T) {
	cases := map[string][]string{
		"least":    {least(t)},
		"most":     {most(t)},
		"no sleep": {least(t), `gateway: {preStopSeconds: 0, drainSeconds: 3600, spreadOver: []}`},
		"JWTs":     {least(t), `gateway: {apiKeys: null, env: {SHARDKEEL_JWT_ISSUER: "https://id.example.com/", SHARDKEEL_JWT_AUDIENCE: shop}}`},
		"open":     {least(t), `gateway: {apiKeys: null, env: {SHARDKEEL_AUTH: none}}`},
	}
	// The manual's first example is whole, and each of the others adds to it.
	examples := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(read(t, "../../docs/kubernetes.md"), -1)
	if len(examples) == 0 {
		t.Fatal("the manual has no example")
	}
	for n, example := range examples {
		cases[fmt.Sprint("example ", n+1)] = []string{examples[0][1], example[1]}
	}
	for name, files := range cases {
		t.Run(name, func(t *testing.T) {
			r := install(t, files...)
			r.checkSelectors(t)
			r.checkGateway(t, "shardkeel-gateway")
			for name := range r.deployments {
				if name != "shardkeel-gateway" {
					r.checkWorker(t, name)
				}
			}
			if len(r.deployments) < 2 {
				t.Error("there is no worker")
			}
		})
	}
}

func (r *release) checkGateway(t *testing.T, name string) {
	t.Helper()
	env := r.env(t, name)
	checkKnown(t, env, config.Gateway{})
	cfg, err := config.LoadGateway(env)
	must(t, err)
	checkPod(t, r.pod(t, name).Spec, cfg.DrainTimeout, map[string]string{"http": cfg.HTTPAddr, "admin": cfg.AdminAddr})
	if cfg.DrainTimeout <= cfg.CallTimeout {
		t.Errorf("a drain of %s cuts off a call of %s", cfg.DrainTimeout, cfg.CallTimeout)
	}
	if ports := r.services[name].Spec.Ports; len(ports) != 1 || ports[0].TargetPort.StrVal != "http" {
		t.Errorf("the Service has the ports %v, want only the public API", ports)
	}
}

func (r *release) checkWorker(t *testing.T, name string) {
	t.Helper()
	env := r.env(t, name)
	checkKnown(t, env, config.StockWorker{})
	cfg, err := config.LoadWorker(env)
	must(t, err)
	_, err = config.LoadRemote(env)
	must(t, err)
	_, err = config.LoadPostgres(env)
	must(t, err)
	checkPod(t, r.pod(t, name).Spec, cfg.DrainTimeout, map[string]string{"link": cfg.LinkAddr, "admin": cfg.AdminAddr})
	if want := "[" + podIP + "]" + cfg.LinkAddr; cfg.AdvertiseAddr != want {
		t.Errorf("%s advertises %q, want %q", name, cfg.AdvertiseAddr, want)
	}
}

// checkKnown is stricter than the programs, which let each other's settings pass.
func checkKnown(t *testing.T, env config.Env, program any) {
	t.Helper()
	if warnings := unknown(env); warnings != "" {
		t.Error(warnings)
	}
	for name := range env {
		reads := func(s config.Setting) bool { return name == s.Name || name == s.Name+"_FILE" }
		if strings.HasPrefix(name, config.Prefix) && !slices.ContainsFunc(config.Settings(program), reads) {
			t.Errorf("a %T does not read %s", program, name)
		}
	}
}

func unknown(env config.Env) string {
	var warnings strings.Builder
	env.WarnUnknown(slog.New(slog.NewTextHandler(&warnings, nil)))
	return warnings.String()
}

// checkPod holds a pod against its program's drain timeout and listeners.
func checkPod(t *testing.T, pod core.PodSpec, drain time.Duration, listeners map[string]string) {
	t.Helper()
	c := pod.Containers[0]
	left := *pod.TerminationGracePeriodSeconds
	if c.Lifecycle != nil {
		left -= c.Lifecycle.PreStop.Sleep.Seconds
	}
	if time.Duration(left)*time.Second < drain+afterDrain {
		t.Errorf("the grace period leaves %d s for a drain of %s", left, drain)
	}
	if pod.EnableServiceLinks == nil || *pod.EnableServiceLinks {
		t.Error("enableServiceLinks is not false")
	}
	ports := map[string]string{}
	for _, port := range c.Ports {
		ports[port.Name] = fmt.Sprint(":", port.ContainerPort)
	}
	if !maps.Equal(ports, listeners) {
		t.Errorf("the ports are %v, and the program listens on %v", ports, listeners)
	}
	for probe, path := range map[*core.Probe]string{c.StartupProbe: "/healthz", c.LivenessProbe: "/healthz", c.ReadinessProbe: "/readyz"} {
		if probe == nil || probe.HTTPGet.Path != path || probe.HTTPGet.Port.StrVal != "admin" {
			t.Errorf("a probe is %v, want %s on admin", probe, path)
		}
	}
}

// checkSelectors makes sure that each selector picks its own pods, and none of another Deployment.
func (r *release) checkSelectors(t *testing.T) {
	t.Helper()
	for name, d := range r.deployments {
		if r.budgets[name] == nil {
			t.Fatalf("%s has no disruption budget", name)
		}
		selectors := []*meta.LabelSelector{d.Spec.Selector, r.budgets[name].Spec.Selector}
		for _, spread := range d.Spec.Template.Spec.TopologySpreadConstraints {
			selectors = append(selectors, spread.LabelSelector)
		}
		if s := r.services[name]; s != nil {
			selectors = append(selectors, &meta.LabelSelector{MatchLabels: s.Spec.Selector})
		}
		for _, s := range selectors {
			selector, err := meta.LabelSelectorAsSelector(s)
			must(t, err)
			for other, o := range r.deployments {
				if picks := selector.Matches(labels.Set(o.Spec.Template.Labels)); picks != (other == name) {
					t.Errorf("%s has the selector %s; that it picks the pods of %s is %t", name, selector, other, picks)
				}
			}
		}
	}
}

func TestEveryReleaseHasValidNamesOfItsOwn(t *testing.T) {
	long := strings.Repeat("a", 52)
	owners := map[string]string{}
	for _, name := range []string{"shardkeel", "shop", "123", "true", "1e3", "a.b", "a-b", long[:25], long + "b", long + "c"} {
		r, err := render(name, least(t), `workers: {"1234567890-123456789": {image: "a:1"}, "1": {image: "a:1"}}`)
		must(t, err)
		r.checkSelectors(t)
		for object := range r.deployments {
			if faults := validation.IsDNS1035Label(object); len(faults) > 0 || owners[object] != "" {
				t.Errorf("the release %s has a %s, which is taken by %q or invalid: %v", name, object, owners[object], faults)
			}
			owners[object] = name
		}
	}
}

func TestTheDefaultsAreSafe(t *testing.T) {
	r := install(t, least(t))
	for name, d := range r.deployments {
		pod := d.Spec.Template.Spec
		security := pod.Containers[0].SecurityContext
		for what, holds := range map[string]bool{
			"has a spare":               *d.Spec.Replicas >= 2,
			"starts before it stops":    d.Spec.Strategy.RollingUpdate.MaxUnavailable.String() == "0",
			"is evicted one at a time":  r.budgets[name].Spec.MaxUnavailable.String() == "1",
			"spreads over nodes":        pod.TopologySpreadConstraints[0].TopologyKey == core.LabelHostname,
			"starts on a single node":   pod.TopologySpreadConstraints[0].WhenUnsatisfiable == core.ScheduleAnyway,
			"has no token":              !*pod.AutomountServiceAccountToken,
			"is not root":               *pod.SecurityContext.RunAsNonRoot && !*security.AllowPrivilegeEscalation,
			"cannot write to its image": *security.ReadOnlyRootFilesystem,
		} {
			if !holds {
				t.Errorf("it is not true that %s %s", name, what)
			}
		}
	}
	if r.pod(t, "shardkeel-gateway").Spec.Containers[0].Lifecycle == nil {
		t.Error("a gateway stops before it has left its Service")
	}
}
