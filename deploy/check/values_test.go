package check

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/shardkeel/shardkeel/internal/process/config"
)

const gateway, shop, stock = "shardkeel-gateway", "shardkeel-worker-shop", "shardkeel-worker-stock"

func TestAGroupsValuesReplaceTheDefaults(t *testing.T) {
	r := install(t, most(t))
	shopPod, stockPod := r.pod(t, shop).Spec, r.pod(t, stock).Spec
	for _, c := range []struct{ got, want any }{
		{shopPod.Containers[0].Image, "shop:1.4.0"},
		{stockPod.Containers[0].Image, "shardkeel-worker:0.1.0"},
		{*r.deployments[stock].Spec.Replicas, 0},
		{r.deployments[shop].Spec.Replicas, nil},
		{r.deployments[gateway].Spec.Replicas, nil},
		{r.deployments[shop].Spec.Strategy.RollingUpdate.MaxSurge, "100%"},
		{shopPod.TopologySpreadConstraints[0].WhenUnsatisfiable, "ScheduleAnyway"},
		{stockPod.TopologySpreadConstraints[0].WhenUnsatisfiable, "DoNotSchedule"},
		{*shopPod.SecurityContext.RunAsUser, 1000660000},
		{shopPod.Containers[0].Resources.Limits.Memory().Value(), 4 << 30},
		{len(shopPod.Containers[0].Resources.Requests), 0},
		{r.pod(t, shop).Annotations["note"], "two\nlines\n"},
		{r.env(t, shop)["SHARDKEEL_LOG_LEVEL"], "debug"},
		{r.env(t, stock)["SHARDKEEL_LOG_LEVEL"], "warn"},
		{r.env(t, shop)["SHARDKEEL_REBALANCE_RATE"], ""},
		{r.env(t, stock)["SHARDKEEL_REBALANCE_RATE"], "0.25"},
		{r.env(t, shop)["OTEL_EXPORTER_OTLP_HEADERS"], ""},
		{r.env(t, stock)["OTEL_EXPORTER_OTLP_HEADERS"], "authorization=hush"},
		{r.env(t, shop)["SHARDKEEL_MAX_ACTIVE_BYTES"], "17179869184"},
		{r.env(t, gateway)["SHARDKEEL_MAX_STREAMS"], "1000000"},
		{r.env(t, gateway)["SHARDKEEL_CLUSTER_NAME"], "007"},
		{slices.Sorted(maps.Keys(install(t, most(t), `workers: {stock: null}`).deployments)), []string{gateway, shop}},
	} {
		if fmt.Sprint(c.got) != fmt.Sprint(c.want) {
			t.Errorf("got %v, want %v", c.got, c.want)
		}
	}
}

func TestSecretsAreOnlyInSecrets(t *testing.T) {
	r := install(t, most(t))
	if strings.Contains(r.shown, "hush") {
		t.Errorf("a secret is shown in:\n%s", r.shown)
	}
	env := r.env(t, gateway)
	for name, want := range map[string]string{
		"REDIS_URL": "rediss://hush-user@redis:6379", "REDIS_PASSWORD": "hush p@ss/1#$(HOME)",
		"REDIS_TLS_CA": "hush: Redis's CA\n---\non several lines\n", "REDIS_TLS_CERT": "hush, the certificate for Redis", "REDIS_TLS_KEY": "hush, the key for Redis",
		"LINK_TLS_CA": mine["ca.crt"], "LINK_TLS_CERT": mine["tls.crt"], "LINK_TLS_KEY": mine["tls.key"],
		"TLS_CERT": "hush for HTTPS", "TLS_KEY": "hush and its key",
		"API_KEYS": "me:hush-0123456789abcdef:write+admin\nyou:hush-fedcba9876543210:read\n",
	} {
		if got := read(t, env[config.Prefix+name+"_FILE"]); got != want {
			t.Errorf("the file of %s holds %q, want %q", name, got, want)
		}
	}
	for _, key := range []string{"SHARDKEEL_API_KEYS_FILE", "SHARDKEEL_TLS_KEY_FILE", "SHARDKEEL_REMOTE_SECRET"} {
		if r.secrets[shop].Data[key] != nil || r.env(t, shop)[key] != "" {
			t.Errorf("%s is given another's %s", shop, key)
		}
	}
	if secrets := install(t, least(t)).secrets; len(secrets) > 0 {
		t.Errorf("with no secret given, there are the Secrets %v", secrets)
	}
}

// A secret that is added to the programs fails this test until the chart knows it.
func TestNoSecretSettingCanBePlain(t *testing.T) {
	secrets := 0
	for _, s := range slices.Concat(config.Settings(config.Gateway{}), config.Settings(config.StockWorker{}), config.Settings(config.CLI{})) {
		// Only a secret has a second form.
		if unknown(config.Env{s.Name + "_FILE": "a"}) != "" {
			continue
		}
		secrets++
		_, err := render("shardkeel", least(t), fmt.Sprintf("env: {%s: hush}", s.Name))
		if err == nil || !strings.Contains(err.Error(), s.Name) || strings.Contains(err.Error(), "hush") {
			t.Errorf("%s under env gives %v", s.Name, err)
		}
	}
	if secrets == 0 {
		t.Error("found no secret setting")
	}
}

func TestOnlyASecretThatIsReadOnceRestartsPods(t *testing.T) {
	before := install(t, most(t))
	for change, want := range map[string][]string{
		`redis: {url: "rediss://other:6379"}`:                             {gateway, shop, stock},
		`workers: {stock: {secretEnv: {SHARDKEEL_REMOTE_SECRET: other}}}`: {stock},
		`redis: {password: other, tls: {cert: other}}`:                    nil,
		`gateway: {apiKeys: other, tls: {key: other}}`:                    nil,
	} {
		after := install(t, most(t), change)
		var got []string
		for _, name := range []string{gateway, shop, stock} {
			if a, b := before.pod(t, name), after.pod(t, name); a.String() != b.String() {
				got = append(got, name)
			}
		}
		if !slices.Equal(got, want) {
			t.Errorf("%s restarts %v, want %v", change, got, want)
		}
	}
}

func TestTextStaysText(t *testing.T) {
	for _, text := range []string{
		"true", "no", "null", "~", "007", "1.10", "1e3", "0x10", "12345678901234567890", " padded ", "a: b # c", `"it's" \n`, "*a", "[a",
		"two\nlines\n\n", "a\r\n---\r\nkind: Pod", "\ttab", "{{ .Release.Name }}", "<no value>", "%d", "é 😀 \u00a0\u2028\ufeff",
		"$(SHARDKEEL_ADVERTISE_ADDR)", "pa$$word$",
	} {
		quoted, err := json.Marshal(text)
		must(t, err)
		r := install(t, least(t), fmt.Sprintf(`workers: {shop: {image: "a:1", env: {PLAIN: %s}, secretEnv: {SECRET: %[1]s}, args: [%[1]s]}}`, quoted))
		env := r.env(t, shop)
		for _, got := range []string{env["PLAIN"], env["SECRET"], expand(r.pod(t, shop).Spec.Containers[0].Args[0], env)} {
			if got != text {
				t.Errorf("%q has become %q", text, got)
			}
		}
	}
}

func TestAMistakeIsNamed(t *testing.T) {
	for values, words := range map[string][]string{
		`gatway: {}`:                               {"'gatway' not allowed"},
		`gateway: {replica: 3}`:                    {"/gateway", "'replica' not allowed"},
		`workers: {main: {Replicas: 3}}`:           {"/workers/main", "'Replicas' not allowed"},
		`workerDefaults: {apiKeys: hush}`:          {"/workerDefaults", "'apiKeys' not allowed"},
		`gateway: {resources: {limit: {}}}`:        {"/gateway/resources", "'limit' not allowed"},
		`redis: {url: {secret: a}}`:                {"/redis/url", "'secret' not allowed"},
		`redis: {password: {existingSecret: a}}`:   {"/redis/password", "missing property 'key'"},
		`redis: {password: ""}`:                    {"/redis/password", "minLength"},
		`redis: {password: 123456}`:                {"/redis/password", "want", "string"},
		`link: {tls: {cert: hush, key: hush}}`:     {"/link/tls", "'ca'"},
		`gateway: {tls: {cert: hush}}`:             {"/gateway/tls", "'key'"},
		`gateway: {apiKeys: null}`:                 {"gateway.apiKeys", "SHARDKEEL_AUTH"},
		`gateway: {drainSeconds: 8s}`:              {"/gateway/drainSeconds", "want integer"},
		`gateway: {maxSurge: 0}`:                   {"/gateway/maxSurge", "minimum"},
		`workers: {more: {replicas: 1}}`:           {"workers.more.image"},
		`gateway: {image: a}`:                      {"/gateway/image", "pattern"},
		`workers: {main: {image: "host:5000/a"}}`:  {"/workers/main/image", "pattern"},
		`redis: {url: "hush:6379"}`:                {"redis.url", "redis://"},
		`workers: {My_Shop: {image: "a:1"}}`:       {"My_Shop"},
		`clusterName: 007`:                         {"/clusterName", "want string"},
		`env: {VERSION: 1.10}`:                     {"/env/VERSION", "want", "string"},
		`env: {COUNTRY: NO}`:                       {"/env/COUNTRY", "want", "string"},
		`env: {SHARDKEEL_JWT_AUDIENCE: 0123}`:      {"/env/SHARDKEEL_JWT_AUDIENCE", "want", "string"},
		`env: {SHARDKEEL_A: 9007199254740993}`:     {"/env/SHARDKEEL_A", "maximum"},
		`env: {SHARDKEEL_DRAIN_TIMEOUT: 1m}`:       {"drainSeconds"},
		`secretEnv: {SHARDKEEL_REDIS_URL: hush}`:   {"redis.url"},
		`{env: {A: a}, secretEnv: {A: hush}}`:      {"A is under both"},
		`gateway: {securityContext: {runAs: 1}}`:   {"unknown field", "runAs"}, // by the API server, as here
		`gateway: {resources: {limits: {a: 1GB}}}`: {"/gateway/resources/limits/a", "1GB"},

		`gateway: {podLabels: {app.kubernetes.io/name: a}}`:                   {"podLabels", "app.kubernetes.io/name"},
		`{redis: {password: hush}, env: {SHARDKEEL_REDIS_PASSWORD_FILE: /a}}`: {"SHARDKEEL_REDIS_PASSWORD_FILE"},
	} {
		_, err := render("shardkeel", least(t), values)
		wantError(t, values, err, words...)
	}
	_, err := render("shardkeel")
	wantError(t, "no values", err, "'/redis': missing property 'url'", "'/gateway': missing property 'image'", "/workers")
}

func TestEveryFormOfAnImageAndAURLIsTaken(t *testing.T) {
	for _, values := range []string{
		`gateway: {image: "host:5000/a@sha256:` + strings.Repeat("0", 64) + `"}`,
		`redis: {url: "rediss+sentinel://s:26379?master_name=main"}`,
		`redis: {url: "redis+cluster://r:6379"}`,
	} {
		if _, err := render("shardkeel", least(t), values); err != nil {
			t.Errorf("%s gives %v", values, err)
		}
	}
}

func wantError(t *testing.T, values string, err error, words ...string) {
	t.Helper()
	for _, word := range words {
		if err == nil || !strings.Contains(err.Error(), word) || strings.Contains(err.Error(), "hush") {
			t.Errorf("%s gives %v, want an error with %q and no secret", values, err, word)
		}
	}
}
