{{- /*
A stopping pod cannot tell an uninstall from a restart, so the list is left by hooks that only an
uninstall runs. Helm does not wait for a DaemonSet hook; the Job keeps it alive for long enough.
*/}}
{{- if and .Values.cni.join (include "rdma.uninstallHooks" .) }}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ include "rdma.name" . }}-leave
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "rdma.labels" . | nindent 4 }}
  annotations:
    helm.sh/hook: post-delete
    helm.sh/hook-weight: "0"
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded,hook-failed
spec:
  selector:
    matchLabels:
      {{- include "rdma.selector" . | nindent 6 }}
      app.kubernetes.io/component: leave
  template:
    metadata:
      labels:
        {{- include "rdma.labels" . | nindent 8 }}
        app.kubernetes.io/component: leave
    spec:
      {{- include "rdma.leavePod" . | nindent 6 }}
      containers:
        - name: leave
          {{- include "rdma.installer" . | nindent 10 }}
          args: [--conf-dir=/host/cni/net.d, --leave, --linger=86400]
          volumeMounts:
            - {name: cni-conf, mountPath: /host/cni/net.d}
      volumes:
        - name: cni-conf
          hostPath: {path: {{ clean .Values.cni.confDir | quote }}, type: Directory}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ include "rdma.name" . }}-leave-wait
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "rdma.labels" . | nindent 4 }}
  annotations:
    helm.sh/hook: post-delete
    helm.sh/hook-weight: "1"
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded,hook-failed
spec:
  backoffLimit: 2
  template:
    metadata:
      labels:
        {{- include "rdma.labels" . | nindent 8 }}
        app.kubernetes.io/component: leave-wait
    spec:
      restartPolicy: Never
      {{- include "rdma.leavePod" . | nindent 6 }}
      containers:
        - name: wait
          {{- include "rdma.installer" . | nindent 10 }}
          args: [--linger={{ .Values.cni.leaveSeconds }}]
{{- end }}
