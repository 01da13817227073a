apiVersion: apps/v1
kind: Deployment
metadata:
  name: freshrec-server
spec:
  replicas: 2
  progressDeadlineSeconds: 1800
  # A new server loads the whole store before it is ready, and only then does an old one leave.
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels: {app.kubernetes.io/name: freshrec, app.kubernetes.io/component: server}
  template:
    metadata:
      labels: {app.kubernetes.io/name: freshrec, app.kubernetes.io/component: server}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false  # A service named freshrec would add FRESHREC_ variables that are no settings.
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      volumes:
        - {name: tmp, emptyDir: {}}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: freshrec, app.kubernetes.io/component: server}
      containers:
        - name: server
          image: freshrec
          args: [serve]
          envFrom:
            - configMapRef: {name: freshrec}
            - secretRef: {name: freshrec}
            - secretRef: {name: freshrec-server}  # The keys. What it sets wins over the other secret.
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
          lifecycle:
            preStop: {sleep: {seconds: 5}}  # Until the service has stopped sending it requests.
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
  name: freshrec-server
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: freshrec, app.kubernetes.io/component: server}
---
apiVersion: v1
kind: Service
metadata:
  # A name that began with freshrec would give apps' pods FRESHREC_ variables that are no settings.
  name: recommendations
spec:
  selector: {app.kubernetes.io/name: freshrec, app.kubernetes.io/component: server}
  ports:
    - {name: http, port: 80, targetPort: http}
