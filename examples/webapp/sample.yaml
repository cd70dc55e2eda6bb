apiVersion: example.com/v1
kind: WebApp
metadata:
  name: shop
spec:
  image: registry.k8s.io/pause:3.10
  replicas: 2
  secretName: shop-credentials
  config:
    GREETING: hello
