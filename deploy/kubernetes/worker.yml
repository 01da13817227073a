apiVersion: apps/v1
kind: Deployment
metadata:
  name: freshrec-worker
spec:
  replicas: 2
  progressDeadlineSeconds: 1800
  # A new worker loads the whole store before it is ready, and only then does an old one leave.
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels: {app.kubernetes.io/name: freshrec, app.kubernetes.io/component: worker}
  template:
    metadata:
      labels: {app.kubernetes.io/name: freshrec, app.kubernetes.io/component: worker}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9464"}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false  # A service named freshrec would add FRESHREC_ variables that are no settings.
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      volumes:
        - {name: tmp, emptyDir: {}}
      terminationGracePeriodSeconds: 60  # On SIGTERM a worker writes its batch and leaves the group.
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: freshrec, app.kubernetes.io/component: worker}
      containers:
        - name: worker
          image: freshrec
          args: [worker]
          envFrom:
            - configMapRef: {name: freshrec}
            - secretRef: {name: freshrec}
          ports:
            - {name: http, containerPort: 9464}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          # It keeps as many users in memory as fit within this limit.
          resources:
            requests: {cpu: "1", memory: 2Gi}
            limits: {memory: 2Gi}
          startupProbe:
            httpGet: {path: /live, port: http}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /live, port: http}
            periodSeconds: 10
            timeoutSeconds: 10
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /ready, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: freshrec-worker
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: freshrec, app.kubernetes.io/component: worker}
