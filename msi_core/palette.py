"""The colours of charts, whether matplotlib or a template draws them."""

# Okabe and Ito's palette, less its yellow: readers with any colour blindness can tell these apart.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
MSS_COLOUR, MSI_H_COLOUR = COLOURS[:2]
INK = "#1c2733"
GREY = "#8794a1"
