# An agent of the gateway in central.yaml. Its label puts it under the NetworkPolicy.
apiVersion: v1
kind: Pod
metadata:
  name: central-agent
  labels: {postern/sandbox: agents}
spec:
  restartPolicy: Never
  automountServiceAccountToken: false
  enableServiceLinks: false
  securityContext:
    seccompProfile: {type: RuntimeDefault}
  containers:
    - name: agent
      image: localhost/agent
      imagePullPolicy: IfNotPresent
      args: [my-agent]
      # Placeholders and the proxy's login: no real key.
      envFrom: [{secretRef: {name: agents-env}}]
      securityContext:
        runAsUser: 1000
        runAsGroup: 1000
        runAsNonRoot: true
        allowPrivilegeEscalation: false
        capabilities: {drop: [ALL]}
      volumeMounts:
        - {name: bundle, mountPath: /run/postern, readOnly: true}
  volumes:
    - {name: bundle, configMap: {name: agents-bundle}}
