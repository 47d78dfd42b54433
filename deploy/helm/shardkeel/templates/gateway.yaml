{{- $spec := .Values.gateway -}}
{{- $gateway := dict
  "root" . "name" (print (include "shardkeel.name" .) "-gateway") "component" "gateway"
  "spec" $spec "levels" (list $spec) "ports" (dict "http" 8080 "admin" 8081)
-}}
{{ include "shardkeel.program" $gateway }}
{{- if not (or $spec.apiKeys $gateway.env.SHARDKEEL_JWT_ISSUER $gateway.secretEnv.SHARDKEEL_JWT_ISSUER $gateway.env.SHARDKEEL_AUTH) }}
{{- fail "a gateway does not start without credentials: set gateway.apiKeys, or SHARDKEEL_JWT_ISSUER and SHARDKEEL_JWT_AUDIENCE under gateway.env, or there SHARDKEEL_AUTH: none to let everyone in" }}
{{- end }}
---
# The public API only. Reach the admin port with kubectl port-forward.
apiVersion: v1
kind: Service
metadata:
  {{- include "shardkeel.metadata" $gateway | nindent 2 }}
  {{- with $spec.service.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ $spec.service.type }}
  selector:
    {{- include "shardkeel.selector" $gateway | nindent 4 }}
  ports:
    # A mesh tells the protocol by this name.
    - name: {{ if $spec.tls }}https{{ else }}http{{ end }}
      port: {{ int $spec.service.port }}
      targetPort: http
