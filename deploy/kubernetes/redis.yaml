# ./render writes this from the Helm chart. To change it, put a patch in kustomization.yaml.
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: pvegate-redis
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: pvegate-redis}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: pvegate}
      ports:
        - port: redis
---
apiVersion: v1
kind: Service
metadata:
  name: pvegate-redis
spec:
  selector: {app.kubernetes.io/name: pvegate-redis}
  ports:
    - {name: redis, port: 6379, targetPort: redis}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: pvegate-redis
spec:
  serviceName: pvegate-redis
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/name: pvegate-redis}
  template:
    metadata:
      labels: {app.kubernetes.io/name: pvegate-redis}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 999
        runAsGroup: 1000
        fsGroup: 1000
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: redis
          image: redis:8-alpine
          # A job is on disk before its client is answered, and no key is ever evicted.
          command: [redis-server, --appendonly, "yes", --appendfsync, always, --maxmemory, 384mb, --maxmemory-policy, noeviction, --requirepass, $(REDISCLI_AUTH)]
          workingDir: /data
          env:
            - name: REDISCLI_AUTH
              valueFrom:
                secretKeyRef: {name: pvegate, key: redis-password}
          ports:
            - {name: redis, containerPort: 6379}
          readinessProbe:
            exec:
              command: [redis-cli, -e, ping]
            periodSeconds: 2
            timeoutSeconds: 5
          resources:
            requests: {cpu: 50m, memory: 64Mi}
            limits: {memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 1Gi}
