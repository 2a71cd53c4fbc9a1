apiVersion: apps/v1
kind: Deployment
metadata:
  name: debugjob-operator
  namespace: {{ .Release.Namespace }}
  labels: {{- include "debugjob.labels" . | nindent 4 }}
spec:
  # The operator keeps nothing that a restart would lose, so one is enough.
  replicas: 1
  strategy:
    type: Recreate
  selector:
    matchLabels: {{- include "debugjob.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "debugjob.labels" . | nindent 8 }}
    spec:
      serviceAccountName: debugjob-operator
      terminationGracePeriodSeconds: 10
      {{- with .Values.operator.imagePullSecrets }}
      imagePullSecrets: {{- toYaml . | nindent 8 }}
      {{- end }}
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: operator
          image: {{ .Values.operator.image | quote }}
          env:
            - name: DEBUGJOB_RUNNER_IMAGE
              value: {{ .Values.runner.image | quote }}
            - name: DEBUGJOB_IDE_IMAGE
              value: {{ (.Values.ide).image | quote }}
            - name: DEBUGJOB_LONGEST_SESSION
              value: {{ .Values.limits.longestSession | quote }}
            - name: DEBUGJOB_LONGEST_HOLD
              value: {{ .Values.limits.longestHold | quote }}
            - name: DEBUGJOB_LONGEST_WARM
              value: {{ .Values.limits.longestWarm | quote }}
            - name: DEBUGJOB_LONGEST_IDLE
              value: {{ .Values.limits.longestIdle | quote }}
            - name: DEBUGJOB_MOST_HOSTS
              value: {{ .Values.limits.mostHosts | quote }}
            - name: DEBUGJOB_HEALTH_ENDPOINT
              value: http://0.0.0.0:8080/healthz
            - name: DEBUGJOB_OPERATOR_NAMESPACE
              value: {{ .Release.Namespace | quote }}
          startupProbe:
            httpGet: {path: /healthz, port: 8080}
            periodSeconds: 1
            failureThreshold: 120
          livenessProbe:
            httpGet: {path: /healthz, port: 8080}
            periodSeconds: 20
            timeoutSeconds: 10
          resources: {{- toYaml .Values.operator.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
