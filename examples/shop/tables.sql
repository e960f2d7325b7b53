CREATE TABLE customers (id INT PRIMARY KEY, email TEXT NOT NULL, country TEXT NOT NULL);
CREATE TABLE products (
    id INT PRIMARY KEY, name TEXT NOT NULL, category TEXT NOT NULL, cost DECIMAL(10, 2) NOT NULL
);
CREATE TABLE orders (
    id INT PRIMARY KEY, customer_id INT NOT NULL, placed DATE NOT NULL, status TEXT NOT NULL
);
CREATE TABLE order_items (
    order_id INT, product_id INT, quantity INT NOT NULL, price DECIMAL(10, 2) NOT NULL,
    PRIMARY KEY (order_id, product_id)
);
CREATE TABLE deliveries (id INT PRIMARY KEY, product_id INT NOT NULL, quantity INT NOT NULL);
