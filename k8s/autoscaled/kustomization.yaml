# The standalone overlay, scaled on lag by KEDA.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: hedgerow
resources: [../standalone]
components: [../components/autoscaling]
