{{/*
Works out the variables of a gateway or a group, and adds them to its dict:

  env        name: text
  secretEnv  name: secret, for a variable that holds it
  files      name: secret, for a variable that names a file which holds it
  given      name: text, for those of these secrets that the chart must store

Secrets are files where the programs take one, because they read a changed file again.
*/}}
{{- define "shardkeel.settings" -}}
{{- $values := .root.Values -}}

{{- /* A later level replaces a variable of either kind, and with null removes it. */ -}}
{{- $kinds := dict "env" (dict) "secretEnv" (dict) -}}
{{- range $level := prepend .levels $values -}}
  {{- range $kind, $variables := $kinds -}}
    {{- range $name, $value := get $level $kind | default dict -}}
      {{- if and (eq $kind "env") (hasKey ($level.secretEnv | default dict) $name) -}}
        {{- fail (printf "%s is under both env and secretEnv; keep one" $name) -}}
      {{- end -}}
      {{- $_ := unset $kinds.env $name -}}
      {{- $_ = unset $kinds.secretEnv $name -}}
      {{- if not (kindIs "invalid" $value) -}}
        {{- $_ = set $variables $name $value -}}
      {{- end -}}
    {{- end -}}
  {{- end -}}
{{- end -}}

{{- $instead := dict
  "REDIS_URL" "set redis.url" "REDIS_URL_FILE" "set redis.url"
  "API_KEYS" "set gateway.apiKeys" "API_KEYS_FILE" "set gateway.apiKeys"
  "CLUSTER_NAME" "set clusterName"
  "DRAIN_TIMEOUT" "set drainSeconds, from which the grace period follows"
  "HTTP_ADDR" "set gateway.service.port"
  "ADMIN_ADDR" "it is always :8081"
  "LINK_ADDR" "it is always :7070"
  "ADVERTISE_ADDR" "it is always the pod's address"
-}}
{{- range $name, $advice := $instead -}}
  {{- if or (hasKey $kinds.env (print "SHARDKEEL_" $name)) (hasKey $kinds.secretEnv (print "SHARDKEEL_" $name)) -}}
    {{- fail (printf "SHARDKEEL_%s cannot be under env or secretEnv: %s" $name $advice) -}}
  {{- end -}}
{{- end -}}
{{- range list "SHARDKEEL_REMOTE_SECRET" "SHARDKEEL_POSTGRES_URL" "SHARDKEEL_TOKEN" -}}
  {{- if hasKey $kinds.env . -}}
    {{- fail (printf "%s is a secret, and env is shown to all who can list pods: move it to secretEnv" .) -}}
  {{- end -}}
{{- end -}}

{{- /* A pattern in the schema would show the URL, and its password, in the error. */ -}}
{{- if and (kindIs "string" $values.redis.url) (not (regexMatch `(?i)^\W*rediss?(\+(sentinel|cluster))?://` (toString $values.redis.url))) -}}
  {{- fail "redis.url needs a scheme such as redis:// or rediss://, as in redis://HOST:6379" -}}
{{- end -}}

{{- $redisTLS := $values.redis.tls | default dict -}}
{{- $linkTLS := $values.link.tls | default dict -}}
{{- $https := .spec.tls | default dict -}}
{{- $files := dict -}}
{{- range $short, $secret := dict
  "REDIS_URL" $values.redis.url "REDIS_PASSWORD" $values.redis.password
  "REDIS_TLS_CA" $redisTLS.ca "REDIS_TLS_CERT" $redisTLS.cert "REDIS_TLS_KEY" $redisTLS.key
  "LINK_TLS_CA" $linkTLS.ca "LINK_TLS_CERT" $linkTLS.cert "LINK_TLS_KEY" $linkTLS.key
  "TLS_CERT" $https.cert "TLS_KEY" $https.key
  "API_KEYS" .spec.apiKeys
-}}
  {{- if $secret -}}
    {{- $name := printf "SHARDKEEL_%s_FILE" $short -}}
    {{- if or (hasKey $kinds.env $name) (hasKey $kinds.secretEnv $name) -}}
      {{- fail (printf "%s cannot be under env or secretEnv, since the chart was given that file's content too" $name) -}}
    {{- end -}}
    {{- $_ := set $files $name $secret -}}
    {{- $_ = set $kinds.env $name (print "/etc/shardkeel/secrets/" $name) -}}
  {{- end -}}
{{- end -}}

{{- $given := dict -}}
{{- range $secrets := list $files $kinds.secretEnv -}}
  {{- range $name, $secret := $secrets -}}
    {{- if kindIs "string" $secret -}}
      {{- $_ := set $given $name $secret -}}
      {{- $_ = set $secrets $name (dict "existingSecret" $.name "key" $name) -}}
    {{- end -}}
  {{- end -}}
{{- end -}}

{{- $_ := set $kinds.env "SHARDKEEL_CLUSTER_NAME" $values.clusterName -}}
{{- $_ = set $kinds.env "SHARDKEEL_DRAIN_TIMEOUT" (printf "%ds" (int .spec.drainSeconds)) -}}
{{- range $port, $number := .ports -}}
  {{- $_ = set $kinds.env (printf "SHARDKEEL_%s_ADDR" (upper $port)) (printf ":%d" $number) -}}
{{- end -}}
{{- $_ = set . "env" $kinds.env -}}
{{- $_ = set . "secretEnv" $kinds.secretEnv -}}
{{- $_ = set . "files" $files -}}
{{- $_ = set . "given" $given -}}
{{- end -}}
