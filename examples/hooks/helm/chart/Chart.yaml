apiVersion: v2
name: site
description: A page, and the Service in front of it
version: 0.1.0
