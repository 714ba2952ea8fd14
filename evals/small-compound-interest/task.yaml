task: >-
  本金 20000 元，年利率 3%，每年复利一次，6 年后本息合计多少元？保留两位小数，只把数字写入 amount.txt，不要单位和千分位。
expect: [amount.txt]
checks:
  - python3 -I -c "import sys; sys.exit(abs(float(open('../outputs/amount.txt').read()) - 23881.0459) > 0.011)"
