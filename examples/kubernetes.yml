# Pong on three pods, with an image of your own that has a3c-lab, s3fs and examples/pong_a3c.yaml.
# A pod's name is in the spec, so each finds its own tasks. A replaced chief resumes from the mirror.
# First: kubectl create secret generic pong --from-literal=A3C_LAB_SECRET=$(openssl rand -hex 32)
apiVersion: batch/v1
kind: Job
metadata: {name: pong}
spec:
  completionMode: Indexed
  completions: 3
  parallelism: 3
  # Evicting the chief's pod stops all three, and each counts. The default of 6 is soon spent.
  backoffLimit: 60
  template:
    metadata:
      labels: {run: pong}
    spec:
      subdomain: pong
      restartPolicy: OnFailure
      terminationGracePeriodSeconds: 180
      containers:
        - name: launcher
          image: a3c-lab
          command: [a3c-lab, --config, examples/pong_a3c.yaml, --set]
          args:
            - "cluster.spec={ps: ['pong-0.pong:2222'], worker: ['pong-0.pong:2223', 'pong-1.pong:2223', 'pong-2.pong:2223']}"
            - cluster.trusted_interface=eth0
            - run.mirror=s3://my-bucket/pong
          envFrom:
            - secretRef: {name: pong}
            - secretRef: {name: s3-credentials}
          resources:
            requests: {cpu: 2, memory: 4Gi}
            limits: {cpu: 2}
---
apiVersion: v1
kind: Service
metadata: {name: pong}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {run: pong}
---
# Only the run's own pods need to reach its ports.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: pong}
spec:
  podSelector:
    matchLabels: {run: pong}
  ingress:
    - from:
        - podSelector:
            matchLabels: {run: pong}
