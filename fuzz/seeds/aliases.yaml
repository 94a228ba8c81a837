common: &common
  size: 7
files:
- <<: *common
  path: a.bin
  metadata: {md5: 0cc175b9c0f1b6a831c399e269772661}
