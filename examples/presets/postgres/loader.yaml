tables:
  shop.products:
    files: "products/*.tsv"
    mode: replace
    read:
      preset: postgres
      quote: none   # COPY as text. For CSV, it is '"'
      names: [id, name, note, in_stock]
    columns:
      in_stock: BOOL
