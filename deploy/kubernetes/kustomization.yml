# kubectl apply -k deploy/kubernetes, once the secrets exist. See docs/deployment.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [worker.yml, server.yml, monitor.yml]
images:
  - name: freshrec
    newName: freshrec  # Where you pushed the image.
    newTag: 0.2.0
# A change here renames the ConfigMap, and so restarts every process with the same settings.
configMapGenerator:
  - name: freshrec
    literals:
      - FRESHREC_KAFKA=kafka:9092
      - FRESHREC_TOPIC=ratings
      - FRESHREC_PREFIX=freshrec
      - FRESHREC_API=http://recommendations
      - FRESHREC_LOG_FORMAT=json
