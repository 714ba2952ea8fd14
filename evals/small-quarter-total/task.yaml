task: >-
  “销量”文件夹里每个月有一个 CSV 文件。把所有文件的“件数”加在一起，只把总数写入 合计.txt。
expect: [合计.txt]
checks:
  - python3 -I -c "import sys; sys.exit(float(open('../outputs/合计.txt').read()) != 1478)"
