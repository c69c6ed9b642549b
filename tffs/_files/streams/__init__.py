"""`io` objects over a Reader or a Writer. The standard buffers on top make small reads and lines run at C speed."""
