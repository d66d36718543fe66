apiVersion: v2
name: demo
description: A small web server with a test, for trying helmrunner
version: 0.1.0
