task: >-
  客流.csv 里“人数”一列的最大值是多少？把这个数写到 峰值.txt，不要写别的内容。
expect: [峰值.txt]
checks:
  - python3 -I -c "import sys; sys.exit(float(open('../outputs/峰值.txt').read()) != 1146)"
