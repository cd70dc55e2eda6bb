apiVersion: example.com/v1
kind: Greeting
metadata:
  name: hello
spec:
  names: [Earth, Mars]
