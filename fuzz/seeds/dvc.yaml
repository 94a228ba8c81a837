outs:
- md5: abababababababababababababababab
  size: 7
  path: w.bin
