apiVersion: try.com/v1alpha1
kind: Foo
metadata:
  name: web
spec:
  replicas: 2
  image: nginx:1.29
  port: 80
