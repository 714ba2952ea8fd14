task: >-
  从 留言.txt 里提取所有订单号（DD 加六位数字），每行一个，写入 订单号.txt。
expect: [订单号.txt]
checks:
  - LC_ALL=C sort ../outputs/订单号.txt | diff -ZB /mnt/checks/订单号.txt -
