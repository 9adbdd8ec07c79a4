# One agent with a gateway of its own, locked to it before it starts. See docs/deploy.md.
#
#   kubectl create secret generic agent-keys --from-file=API_KEY=api.key
#   kubectl apply -f sidecar.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: agent-gateway
data:
  gateway.yaml: |
    version: 1
    sandboxes:
      agent: {policy: agent.yaml, listen: "127.0.0.1:3128"}
  agent.yaml: |
    version: 1
    network:
      allow: [api.example.com]
    secrets:
      API_KEY: {hosts: [api.example.com], from: "file:/run/keys/API_KEY"}
---
apiVersion: v1
kind: Pod
metadata:
  name: agent
spec:
  restartPolicy: Never
  automountServiceAccountToken: false
  enableServiceLinks: false
  securityContext:
    fsGroup: 65532
    seccompProfile: {type: RuntimeDefault}
  initContainers:
    # A native sidecar: what follows waits for its startupProbe, and it outlasts the agent.
    - name: gateway
      image: localhost/postern
      imagePullPolicy: IfNotPresent
      restartPolicy: Always
      args: [serve, -c, /etc/postern/gateway.yaml]
      startupProbe:
        # Not the admin server's /readyz: the agent could reach any port in its pod.
        exec:
          command: [postern, env, -c, /etc/postern/gateway.yaml, agent, --wait, 1s]
        periodSeconds: 1
        timeoutSeconds: 5
        failureThreshold: 60
      securityContext: &gateway
        runAsUser: 65532
        runAsGroup: 65532
        runAsNonRoot: true
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: {drop: [ALL]}
      resources:
        requests: {cpu: 50m, memory: 64Mi}
        limits: {memory: 512Mi}
      volumeMounts:
        - &config {name: config, mountPath: /etc/postern, readOnly: true}
        - &state {name: state, mountPath: /var/lib/postern}
        - {name: keys, mountPath: /run/keys, readOnly: true}
    # The only privilege in the pod, and it ends before the agent starts. DAC_OVERRIDE lets it
    # reach the gateway's socket in the state folder.
    - name: pin
      image: localhost/postern
      imagePullPolicy: IfNotPresent
      args: [pin, -c, /etc/postern/gateway.yaml, agent, --netns, /proc/self/ns/net, --except-uid, "65532"]
      securityContext:
        runAsUser: 0
        runAsGroup: 0
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: {drop: [ALL], add: [NET_ADMIN, DAC_OVERRIDE]}
      volumeMounts: [*config, *state]
    - name: prepare
      image: localhost/postern
      imagePullPolicy: IfNotPresent
      args: [env, -c, /etc/postern/gateway.yaml, agent, --write, /run/postern]
      securityContext: *gateway
      volumeMounts: [*config, *state, {name: sandbox, mountPath: /run/postern}]
  containers:
    - name: agent
      image: localhost/agent
      imagePullPolicy: IfNotPresent
      command: [sh, -c, '. /run/postern/env.sh && exec "$@"', sh]
      args: [my-agent]
      securityContext:
        # Any user but the gateway's, whose traffic passes the lock.
        runAsUser: 1000
        runAsGroup: 1000
        runAsNonRoot: true
        allowPrivilegeEscalation: false
        capabilities: {drop: [ALL]}
      volumeMounts:
        - {name: sandbox, mountPath: /run/postern, readOnly: true}
  volumes:
    - {name: config, configMap: {name: agent-gateway}}
    - {name: keys, secret: {secretName: agent-keys, defaultMode: 0440}}
    - {name: state, emptyDir: {}}
    - {name: sandbox, emptyDir: {}}
