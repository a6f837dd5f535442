# ./render writes this from the Helm chart. To change it, put a patch in kustomization.yaml.
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: pvegate
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: pvegate}
---
apiVersion: v1
kind: Service
metadata:
  name: pvegate
spec:
  selector: {app.kubernetes.io/name: pvegate}
  ports:
    - {name: https, port: 8006, targetPort: https}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: pvegate
spec:
  replicas: 2
  # For a release that changes the store's format, scale to 0 first. CHANGELOG.md says which do.
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {app.kubernetes.io/name: pvegate}
  template:
    metadata:
      labels: {app.kubernetes.io/name: pvegate}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      # The last replica finishes its work before it stops. This is stop-wait and a minute.
      terminationGracePeriodSeconds: 360
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: pvegate}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: pvegate
          image: pvegate:local
          args: [serve]
          envFrom:
            - configMapRef:
                name: pvegate
          env:
            - name: NAMESPACE
              valueFrom:
                fieldRef: {fieldPath: metadata.namespace}
            - name: REDIS_PASSWORD
              valueFrom:
                secretKeyRef: {name: pvegate, key: redis-password}
            - name: PVEGATE_SECRET_KEY
              valueFrom:
                secretKeyRef: {name: pvegate, key: secret-key}
            - name: PVEGATE_REDIS_URL
              value: redis://:$(REDIS_PASSWORD)@pvegate-redis:6379
            # How doctor begins the commands that it prints.
            - name: PVEGATE_COMMAND
              value: kubectl -n $(NAMESPACE) exec deploy/pvegate -- pvegate
            - name: PVEGATE_ADMIN_LISTEN
              value: ":9806"
            - name: PVEGATE_TLS_NAME
              value: pvegate,pvegate.$(NAMESPACE),pvegate.$(NAMESPACE).svc,pvegate.$(NAMESPACE).svc.cluster.local
          ports:
            - {name: https, containerPort: 8006}
            - {name: admin, containerPort: 9806}
          startupProbe:
            httpGet: {path: /healthz, port: admin}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: admin}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: "/readyz?exclude=store", port: admin}
            periodSeconds: 2
            timeoutSeconds: 2
          # The Service goes on sending connections for a moment after a pod is told to stop.
          lifecycle:
            preStop:
              sleep: {seconds: 5}
          resources:
            limits:
              memory: 512Mi
            requests:
              cpu: 50m
              memory: 64Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /var/lib/pvegate}
      volumes:
        - {name: data, emptyDir: {}}
