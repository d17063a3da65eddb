{{- /* The schema cannot refuse these: in another chart, the globals are that chart's too. */}}
{{- if .Chart.IsRoot }}
{{- $known := list "slipwayRegistry" "imageRegistry" "imagePullSecrets" }}
{{- $given := keys .Values.global }}
{{- range .Subcharts }}
{{- $given = concat $given (keys .Values.global) }}
{{- end }}
{{- range $given }}
{{- if not (has . $known) }}
{{- fail (printf "global.%s is not a value of this chart, which has %s there" . (join ", " $known)) }}
{{- end }}
{{- end }}
{{- end }}
