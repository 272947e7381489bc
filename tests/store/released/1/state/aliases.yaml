- where: {benchmark: matmul}
  set: {benchmark: gemm}
- where: {device: CPU .*}
  set: {device: CPU}
