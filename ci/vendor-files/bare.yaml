version: 1
backends:
  api:
    image: plugfest.test/busybox:lane
    command: [sh, -c, "echo starting up; exec /busybox httpd -f -vv -p 8080"]
    ports: 8080
    readyLog: starting up
