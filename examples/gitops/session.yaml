apiVersion: debugjob.dev/v1alpha1
kind: DebugSession
metadata:
  name: nightly
spec:
  run: 1 # Raise this to run it again.
  waitForDebugger: false # It runs at once, and is held if it crashes.
  template:
    spec:
      containers:
        - name: main
          image: train
          command: [python, -c, print('trained')]
