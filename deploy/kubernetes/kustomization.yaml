# Two replicas and their Redis, beside capmox. docs/install.md gives the steps.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: capmox-system
resources:
  - pvegate.yaml
  - redis.yaml

# Build the Dockerfile, push the image where the cluster can pull it, and name it here.
images:
  - name: pvegate
    newName: registry.example.com/pvegate
    newTag: local

configMapGenerator:
  - name: pvegate
    literals:
      - PVEGATE_UPSTREAM=
      - PVEGATE_UPSTREAM_FINGERPRINT=
