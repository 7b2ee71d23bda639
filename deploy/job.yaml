# Loads an etcd cluster from several pods at once. docs/many-hosts.md goes from here to a report.
apiVersion: batch/v1
kind: Job
metadata:
  name: etcdlab
spec:
  # These two and --workers, below, must be the same number.
  completions: 4
  parallelism: 4
  # A worker cannot rejoin a run, so a failed one is not replaced.
  backoffLimit: 0
  template:
    metadata:
      labels:
        app.kubernetes.io/name: etcdlab
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      enableServiceLinks: false
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          # Every worker must run before any can begin, so a crowded node is better than none.
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: etcdlab
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: etcdlab
          # Replace this with the name that you gave to "make image".
          image: localhost/etcdlab:dev
          args:
            - bench
            - locks
            - --workers=4
            - --threads=5
            - --lock=queue,mutex
            - --run=$(JOB_UID)
            - --endpoints=$(ENDPOINTS)
            - --prefix=$(PREFIX)
            - --format=json
          env:
            - name: JOB_UID
              valueFrom:
                fieldRef:
                  fieldPath: metadata.labels['batch.kubernetes.io/controller-uid']
            - name: ENDPOINTS
              valueFrom:
                secretKeyRef: {name: etcdlab, key: endpoints}
            - name: PREFIX
              valueFrom:
                secretKeyRef: {name: etcdlab, key: prefix}
            - name: ETCDCTL_USER
              valueFrom:
                secretKeyRef: {name: etcdlab, key: user, optional: true}
            - name: ETCDCTL_PASSWORD
              valueFrom:
                secretKeyRef: {name: etcdlab, key: password, optional: true}
            # Endpoints that begin with http:// ignore these three. Without a client certificate, remove the last two.
            - {name: ETCDCTL_CACERT, value: /secret/ca.crt}
            - {name: ETCDCTL_CERT, value: /secret/tls.crt}
            - {name: ETCDCTL_KEY, value: /secret/tls.key}
          # There is no CPU limit, since throttling would be measured as etcd's latency.
          resources:
            requests: {cpu: 250m, memory: 128Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: secret, mountPath: /secret, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: secret
          secret: {secretName: etcdlab, defaultMode: 0440}
        - name: tmp
          emptyDir: {}
