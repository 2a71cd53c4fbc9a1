{{- /* On unless it is turned off, also for values that were saved without the key. */}}
{{- if ne (toString (.Values.admission).enabled) "false" }}
# The operator makes a workload with its own rights, and a stored session does not say who asked.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: debugjob-no-borrowed-rights
  labels: {{- include "debugjob.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [debugjob.dev]
        apiVersions: ["*"]
        resources: [debugsessions]
        operations: [CREATE, UPDATE]
  matchConditions:
    # The rest of spec is immutable, or only says when a session ends.
    - name: decides-what-runs
      expression: >-
        oldObject == null
        || object.spec.run != oldObject.spec.run
        || object.spec.?command != oldObject.spec.?command
        || object.spec.?source != oldObject.spec.?source
        || object.spec.?requirements != oldObject.spec.?requirements
  variables:
    - name: workloads
      expression: >-
        object.spec.workload == 'Job'
        ? authorizer.group('batch').resource('jobs')
        : authorizer.group('leaderworkerset.x-k8s.io').resource('leaderworkersets')
  validations:
    - expression: variables.workloads.namespace(request.namespace).check('create').allowed()
      reason: Forbidden
      messageExpression: >-
        'a session is a ' + string(object.spec.workload) + ', and you may not create one in '
        + request.namespace
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: debugjob-no-borrowed-rights
  labels: {{- include "debugjob.labels" . | nindent 4 }}
spec:
  policyName: debugjob-no-borrowed-rights
  validationActions: [Deny]
{{- end }}
