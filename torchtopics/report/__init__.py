"""What people look at: TensorBoard, plots and the HTML report."""
