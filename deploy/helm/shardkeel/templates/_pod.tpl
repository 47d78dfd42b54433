{{/* The pod of a gateway or a worker. It takes the dict of shardkeel.program. */}}
{{- define "shardkeel.pod" -}}
{{- $selector := include "shardkeel.selector" . -}}
{{- range $label, $_ := .spec.podLabels -}}
  {{- if hasKey (fromYaml $selector) $label -}}
    {{- fail (printf "podLabels cannot have %s, by which the chart finds its pods" $label) -}}
  {{- end -}}
{{- end -}}

{{- /* A change of these takes a restart. The programs read all other secrets again. */ -}}
{{- $readOnce := dict -}}
{{- range $name, $text := .given -}}
  {{- if or (hasKey $.secretEnv $name) (eq $name "SHARDKEEL_REDIS_URL_FILE") -}}
    {{- $_ := set $readOnce $name $text -}}
  {{- end -}}
{{- end -}}
metadata:
  labels:
    {{- $selector | nindent 4 }}
    {{- with .spec.podLabels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
  annotations:
    {{- with .spec.podAnnotations }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
    shardkeel/secrets-checksum: {{ toJson $readOnce | sha256sum | quote }}
spec:
  # A service's variables would begin with SHARDKEEL_, as settings do.
  enableServiceLinks: false
  {{- /* Shardkeel never calls the API server. Your own account decides for itself. */}}
  {{- if not .spec.serviceAccountName }}
  automountServiceAccountToken: false
  {{- end }}
  # The sleep, the drain, and 10 s for the last export of telemetry and a slow exit.
  terminationGracePeriodSeconds: {{ add (int .spec.preStopSeconds) (int .spec.drainSeconds) 10 }}
  {{- with .root.Values.imagePullSecrets }}
  imagePullSecrets:
    {{- range . }}
    - name: {{ quote . }}
    {{- end }}
  {{- end }}
  {{- with .spec.podSecurityContext }}
  securityContext:
    {{- toYaml . | nindent 4 }}
  {{- end }}
  {{- with pick .spec "nodeSelector" "tolerations" "affinity" "priorityClassName" "serviceAccountName" "initContainers" }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
  {{- with .spec.spreadOver }}
  topologySpreadConstraints:
    {{- range . }}
    - topologyKey: {{ quote . }}
      maxSkew: 1
      whenUnsatisfiable: {{ if $.spec.spreadStrictly }}DoNotSchedule{{ else }}ScheduleAnyway{{ end }}
      # Neither a node that the pod cannot use nor the pods that an update replaces count.
      nodeTaintsPolicy: Honor
      matchLabelKeys: [pod-template-hash]
      labelSelector:
        matchLabels:
          {{- $selector | nindent 10 }}
    {{- end }}
  {{- end }}
  containers:
    - {{ include "shardkeel.container" . | indent 6 | trim }}
  volumes:
    - name: shardkeel-secrets
      projected:
        sources:
          {{- range $name, $secret := .files }}
          - secret:
              name: {{ quote $secret.existingSecret }}
              items: [{key: {{ quote $secret.key }}, path: {{ $name }}}]
          {{- end }}
    {{- with .spec.volumes }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
{{- end -}}

{{- define "shardkeel.container" -}}
name: {{ .component }}
image: {{ quote .spec.image }}
{{- range $field, $words := pick .spec "command" "args" }}
{{ $field }}:
  {{- range $words }}
  - {{ include "shardkeel.literal" . }}
  {{- end }}
{{- end }}
{{- with pick .spec "imagePullPolicy" "resources" "securityContext" }}
{{ toYaml . }}
{{- end }}
env:
  {{- if eq .component "worker" }}
  # The route to Redis could lead through a sidecar or a second interface.
  - name: SHARDKEEL_ADVERTISE_ADDR
    valueFrom:
      fieldRef: {fieldPath: status.podIP}
  {{- end }}
  {{- range $name, $value := .env }}
  - name: {{ quote $name }}
    value: {{ include "shardkeel.literal" $value }}
  {{- end }}
  {{- range $name, $secret := .secretEnv }}
  - name: {{ quote $name }}
    valueFrom:
      secretKeyRef: {name: {{ quote $secret.existingSecret }}, key: {{ quote $secret.key }}}
  {{- end }}
ports:
  {{- range $name, $number := .ports }}
  - {name: {{ $name }}, containerPort: {{ $number }}}
  {{- end }}
# Health does not depend on Redis, so an outage there restarts no pod.
# The programs answer the kubelet's plain HTTP even where they have a certificate.
startupProbe:
  httpGet: {path: /healthz, port: admin}
  periodSeconds: 1
  timeoutSeconds: 1
  failureThreshold: {{ int .spec.startupSeconds }}
livenessProbe:
  httpGet: {path: /healthz, port: admin}
  periodSeconds: 10
  timeoutSeconds: 5
readinessProbe:
  httpGet: {path: /readyz, port: admin}
  periodSeconds: 2
  timeoutSeconds: 2
{{- with int .spec.preStopSeconds }}
# Serves on until every node has taken the pod out of the Service.
lifecycle:
  preStop:
    sleep: {seconds: {{ . }}}
{{- end }}
volumeMounts:
  # With a subPath, a change of a Secret would not arrive.
  - {name: shardkeel-secrets, mountPath: /etc/shardkeel/secrets, readOnly: true}
  {{- with .spec.volumeMounts }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- end -}}
