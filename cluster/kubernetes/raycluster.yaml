# A FeatureNet cluster under the KubeRay operator. See README.md beside this file.
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: featurenet
  annotations:
    # Pods run `featurenet node`, which starts Dask too, in place of the operator's `ray start`.
    ray.io/overwrite-container-cmd: "true"
spec:
  headGroupSpec:
    rayStartParams: {}
    template:
      spec:
        automountServiceAccountToken: false
        securityContext: &user
          runAsNonRoot: true
          runAsUser: 1000
          fsGroup: 1000
        containers:
          - name: node
            image: &image featurenet:latest
            command: [featurenet, node]
            args: [--host, $(POD_IP), --dashboard]
            env:
              - &pod-ip
                name: POD_IP
                valueFrom: {fieldRef: {fieldPath: status.podIP}}
              - &key
                name: FEATURENET_KEY
                value: /etc/featurenet/cluster.pem
              # Commands run in this pod then find the cluster by themselves.
              - {name: FEATURENET_DASK, value: "$(POD_IP):8786"}
              - {name: FEATURENET_RAY, value: "$(POD_IP):6379"}
            ports:
              - {name: gcs-server, containerPort: 6379}
              - {name: dask, containerPort: 8786}
            # The operator's own probes ask HTTP ports that `featurenet node` keeps on loopback.
            readinessProbe: {tcpSocket: {port: 8786}}
            livenessProbe: {tcpSocket: {port: 8786}, initialDelaySeconds: 180}
            resources: &resources
              requests: {cpu: "8", memory: 16Gi}
              limits: {cpu: "8", memory: 16Gi}
            volumeMounts: &mounts
              - {name: key, mountPath: /etc/featurenet, readOnly: true}
              - {name: data, mountPath: /data}
        volumes: &volumes
          - name: key
            secret:
              secretName: featurenet
              defaultMode: 288 # 0440
              items: [{key: cluster.pem, path: cluster.pem}]
          - name: data
            persistentVolumeClaim: {claimName: featurenet-data}
  workerGroupSpecs:
    - groupName: workers
      replicas: 3
      minReplicas: 0
      maxReplicas: 32
      rayStartParams: {}
      template:
        spec:
          automountServiceAccountToken: false
          securityContext: *user
          containers:
            - name: node
              image: *image
              command: [featurenet, node]
              args: [--join, featurenet-head-svc, --host, $(POD_IP), --wait, "600"]
              env:
                - *pod-ip
                - *key
                # For the init container with which the operator waits for the head.
                - {name: RAY_AUTH_MODE, value: token}
                - name: RAY_AUTH_TOKEN
                  valueFrom: {secretKeyRef: {name: featurenet, key: token}}
              # `featurenet node` exits when one of its servers dies, so there is nothing more to probe.
              readinessProbe: {exec: {command: ["true"]}}
              livenessProbe: {exec: {command: ["true"]}}
              resources: *resources
              volumeMounts: *mounts
          volumes: *volumes
